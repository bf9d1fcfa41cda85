"""`undup audit --study`: run the study, and write audit.html and audit.json."""

from pathlib import Path

from undup.audit.page.study import render_study_page
from undup.audit.serialization import AUDIT_FILES, AUDIT_JSON_FILE, write_audit_files
from undup.audit.study.result_types import StudyResult
from undup.audit.study.run import run_study
from undup.output.input_identity import check_same_inputs
from undup.storage.atomic_output import check_output_conflicts


def run_study_command(
    books_directory: str, output_directory: str | None, seed: int, overwrite: bool = False
) -> StudyResult:
    if output_directory is not None:
        check_output_conflicts(output_directory, AUDIT_FILES, overwrite=overwrite)
        if not overwrite:
            check_same_inputs(output_directory, AUDIT_JSON_FILE, None)
    result = run_study(Path(books_directory), seed)
    if output_directory is not None:
        write_audit_files(
            output_directory,
            result,
            render_study_page(result),
            [str(Path(books_directory).absolute())],
            overwrite,
        )
    return result
