from undup.cli.main import run_process

run_process()
