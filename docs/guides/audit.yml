# Save as .github/workflows/audit.yml, in the repository of pull-requests.md.
# Add the secret OPENAI_API_KEY, and name your copy of beatblind in requirements.txt.
name: Audit the router
on:
  pull_request:
    paths: [router.md]
  schedule:
    - cron: "0 6 * * 1"
permissions:
  contents: read
jobs:
  audit:
    # A fork's pull request is given no secrets.
    if: ${{ !github.event.pull_request.head.repo.fork }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: pip install -r requirements.txt
      - name: Compare the edit with what is in use
        if: github.event_name == 'pull_request'
        run: beatblind audit --config-dir conf preset=router directive=router.md budget.usd=2 out=audit
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Check that the promoted version still gains
        if: github.event_name == 'schedule'
        run: beatblind audit --config-dir conf preset=router gate.require=true budget.usd=2 out=audit
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
      - name: Show the result
        if: ${{ !cancelled() && hashFiles('audit/summary.md') != '' }}
        run: cat audit/summary.md >> "$GITHUB_STEP_SUMMARY"
