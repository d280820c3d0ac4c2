name: llama-assay
description: Compare a pull request to llama.cpp with its base, and write the table to the job's page.

inputs:
  flags:
    description: More for llama-assay compare, split at spaces, as in --quantize Q4_0,Q8_0 -t 2 --min-ratio 0.97.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/llama-assay-store
        # A cache cannot be changed, so each run saves its own and starts from the latest.
        key: llama-assay-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: llama-assay-${{ runner.os }}-${{ runner.arch }}-
    - name: Install llama-assay
      shell: bash
      run: python -m pip install "$GITHUB_ACTION_PATH"
    # GitHub checks out the pull request merged into its base, which is then the first parent.
    - name: Compare
      shell: bash
      env:
        FLAGS: ${{ inputs.flags }}
      run: |
        read -ra flags <<< "$FLAGS"
        llama-assay compare HEAD^1 HEAD --store "$RUNNER_TEMP/llama-assay-store" \
          --append-summary "$GITHUB_STEP_SUMMARY" "${flags[@]}"
