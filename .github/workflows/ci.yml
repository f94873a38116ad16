name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      DETEXPLAIN_TEST_DATA: ${{ github.workspace }}/datasets/test
      DETEXPLAIN_CHROMIUM: /usr/bin/google-chrome
      DETEXPLAIN_PUBLIC_DATA_ONLY: "1" # tests of files that no publisher offers then skip
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/cache@v4
        with:
          path: datasets/test
          key: test-data-${{ hashFiles('results/test-images.txt', 'scripts/test_models.csv') }}
      - run: pip install . && python -m scripts.download_test_data "$DETEXPLAIN_TEST_DATA"
      - run: .ci/run
