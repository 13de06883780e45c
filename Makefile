PYTHON ?= python3
BIN := .venv/bin
CREDIT := Fitted on the Credit Card Fraud Detection data, collected and labelled by Worldline and \
the Machine Learning Group of Université Libre de Bruxelles, under the Open Database License: \
https://www.kaggle.com/datasets/mlg-ulb/creditcardfraud

.PHONY: serve install test lint models bench pins need-data

# Serve ./models. Options go in ARGS, as in `make serve ARGS="--port 9000"`.
serve: .venv/.serve
	$(BIN)/fraudscore serve $(ARGS)

# Add what `train`, `evaluate` and `score` need.
install: .venv/.train

test: .venv/.test
	$(BIN)/pytest $(ARGS)

lint: .venv/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Rebuild the pretrained artifacts. Move those of a release to models/retired/ first.
models: .venv/.train need-data
	rm -rf build/models
	$(BIN)/fraudscore train "$(DATA)" --models build/models --credit "$(CREDIT)"
	$(BIN)/fraudscore train "$(DATA)" --models build/models --credit "$(CREDIT)" --ensemble
	rm -f models/*.pretrained.safetensors
	for file in build/models/*.safetensors; do \
	    cp $$file models/$$(basename $$file .safetensors).pretrained.safetensors; done

# Measure fraudscore and its peers, and write the tables in docs/. ARGS may name some suites.
bench: .venv/.bench need-data
	$(BIN)/python -m benchmarks "$(DATA)" $(if $(UCI),--uci "$(UCI)") $(ARGS)

# Pin again, after a change to the dependencies in pyproject.toml. Needs uv on the PATH.
PIN := uv pip compile pyproject.toml -q --universal --python-version 3.14 --no-header --no-annotate
pins:
	$(PIN) --all-extras --group test -o requirements/test.txt
	$(PIN) --all-extras --group bench -c requirements/test.txt -o requirements/bench.txt
	$(PIN) --extra s3 --extra train -c requirements/test.txt -o requirements/train.txt
	$(PIN) --extra s3 -c requirements/test.txt -o requirements/serve.txt

need-data:
	@test -n "$(DATA)" || { echo "Give the card data, as in DATA=creditcard.csv" >&2; exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Python 3.14 or later is needed")'
	$(PYTHON) -m venv .venv

.venv/.%: requirements/%.txt pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --requirement $< --editable .
	touch $@
