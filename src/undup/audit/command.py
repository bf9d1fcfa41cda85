"""`undup audit INPUT`: read a corpus, audit it, and write audit.html and audit.json."""

from functools import partial

from undup.audit.corpus_audit import audit_corpus
from undup.audit.corpus_executor import CorpusRequest, execute_on_corpus
from undup.audit.corpus_result_types import AuditResult, CorpusMeasurements
from undup.audit.document_fetcher import DocumentFetcher
from undup.audit.ngram_index import build_ngram_index
from undup.audit.ngrams import build_word_sets
from undup.audit.page.corpus import render_corpus_page
from undup.audit.serialization import AUDIT_FILES, AUDIT_JSON_FILE, write_audit_files
from undup.config.audit_settings import AuditSettings
from undup.corpus.catalog import Catalog
from undup.engine.executor import Executor
from undup.errors import InputError
from undup.storage.atomic_output import check_output_conflicts


def run_audit(request: CorpusRequest, settings: AuditSettings) -> AuditResult:
    register = settings.register
    if (
        register is not None
        and not build_word_sets([register], settings.ngram, settings.tokenizer).sizes[0]
    ):
        raise InputError(f"--register has no units. Give it at least {settings.ngram} words.")
    output_directory, overwrite = request.output_directory, request.options.overwrite
    check_output_conflicts(output_directory, AUDIT_FILES, overwrite=overwrite)
    request.check_replaceable(AUDIT_JSON_FILE)
    measurements, provenance = execute_on_corpus(
        request, settings.get_tokenizer_options(), partial(_measure_corpus, settings)
    )
    result: AuditResult = {**measurements, **provenance}
    page = render_corpus_page(result)
    write_audit_files(output_directory, result, page, request.input_urls, overwrite)
    return result


def _measure_corpus(
    settings: AuditSettings, executor: Executor, catalog: Catalog
) -> CorpusMeasurements:
    index = build_ngram_index(executor, catalog.dataset, catalog.document_metadata, settings.ngram)
    if not index.token_counts.any():
        raise InputError("no document has any words, so there is no frame. Check --text-field.")
    return audit_corpus(
        executor,
        index,
        DocumentFetcher(executor, catalog, settings.get_tokenizer_options()),
        settings,
    )
