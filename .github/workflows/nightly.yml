name: Nightly leaks

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:
    inputs:
      accept:
        description: A failed night to accept before measuring (its name, or "last")
        required: false
      first_night:
        description: Start a new history if there is none to restore
        type: boolean
        default: false

permissions:
  contents: read

# Each run saves the history that it restored plus one night, so two at once would lose a night.
concurrency: schedleak-history

jobs:
  nightly:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install schedleak
        run: python -m pip install .
      - name: Restore the history
        id: history
        uses: actions/cache/restore@v4
        with:
          path: out/history
          key: schedleak-history-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: schedleak-history-
      # The restore step succeeds even when the cache service fails. Going on would save a history of one
      # night, which later runs would restore in place of the real one.
      - name: Insist on the history
        id: restored
        env:
          MATCHED_KEY: ${{ steps.history.outputs.cache-matched-key }}
          FIRST_NIGHT: ${{ inputs.first_night }}
        run: |
          if [ -z "$MATCHED_KEY" ] && [ "$FIRST_NIGHT" != true ]; then
            echo "::error::No history was restored. If the cache service failed, run this again." \
              "To start a history, run this workflow by hand with first_night."
            exit 1
          fi
      - name: Accept a night
        if: inputs.accept
        env:
          NIGHT: ${{ inputs.accept }}
        run: schedleak nightly --history out/history --accept "$NIGHT"
      - name: Time each fix
        id: bench
        continue-on-error: true # timings are an extra, and must not cost a night
        run: make bench
      - name: Measure and gate
        timeout-minutes: 40
        env:
          TIMINGS: ${{ steps.bench.outcome == 'success' && 'out/bench.json' || '' }}
        run: schedleak nightly --history out/history --out out/nightly ${TIMINGS:+--timings "$TIMINGS"}
      - name: Save the history
        if: always() && steps.restored.outcome == 'success'
        uses: actions/cache/save@v4
        with:
          path: out/history
          key: ${{ steps.history.outputs.cache-primary-key }}
      - name: Show the summary
        if: always() && hashFiles('out/nightly/summary.md') != ''
        run: cat out/nightly/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Keep the report, and a copy of the history
        if: always()
        uses: actions/upload-artifact@v4
        with:
          name: schedleak-nightly-${{ github.run_attempt }}
          path: |
            out/nightly
            out/history
