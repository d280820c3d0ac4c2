name: llama-assay
description: Compare a pull request to llama.cpp with its base, and write the table to the job's page.

inputs:
  flags:
    description: More for llama-assay compare, split at spaces and line ends, as in --quantize Q4_0,Q8_0 -t 2 --min-ratio 0.97.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v5
      with:
        python-version: "3.11"
    - id: store
      uses: actions/cache/restore@v4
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
        PULL_HEAD: ${{ github.event.pull_request.head.sha }}
      run: |
        refuse() { echo "::error::llama-assay: $1"; exit 2; }
        commit=$(git cat-file commit HEAD) || refuse "git cannot read the checkout, as it says above"
        merged=$(sed -n '/^$/,$d; s/^parent //p' <<< "$commit" | sed 1d)
        if [ -z "$merged" ] || [ "$merged" != "${PULL_HEAD:-$merged}" ]; then
          refuse "HEAD is not the pull request's merge; run on pull_request, and give actions/checkout no ref"
        fi
        git rev-parse --quiet --verify 'HEAD^1' > /dev/null ||
          refuse "the clone lacks the pull request's base; give actions/checkout fetch-depth: 2"
        read -ra flags <<< "$(tr '\r\n' '  ' <<< "$FLAGS")"
        llama-assay compare HEAD^1 HEAD --store "$RUNNER_TEMP/llama-assay-store" \
          --append-summary "$GITHUB_STEP_SUMMARY" "${flags[@]}"
    # After a failed gate too, since the next push needs the same builds.
    - if: ${{ always() && steps.store.outputs.cache-primary-key }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/llama-assay-store
        key: ${{ steps.store.outputs.cache-primary-key }}
