# The hooks use the ruff that `make lint` installs in .venv, so that they and CI agree.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, markdown]
      - id: keep-fixtures
        name: fixtures are added, never changed or removed
        entry: git diff --cached --name-only --exit-code --no-renames --diff-filter=MD -- tests/fixtures
        language: system
        always_run: true
        pass_filenames: false
