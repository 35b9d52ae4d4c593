# Keeps the wikis of many repositories from one, nightly. Replace OWNER and the list.
# WIKI_TOKEN needs write access to the contents and pull requests of each.
name: Wikis

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions: {}

concurrency: almanac-wikis

jobs:
  capture:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      fail-fast: false
      max-parallel: 4
      matrix:
        repository: [api, web, billing]
    steps:
      - uses: actions/checkout@v5
        with:
          repository: ${{ github.repository_owner }}/${{ matrix.repository }}
          token: ${{ secrets.WIKI_TOKEN }}
          fetch-depth: 0

      - id: almanac
        uses: OWNER/almanac/.github/actions/capture@main
        with:
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
          github-token: ${{ secrets.WIKI_TOKEN }}
          max-budget-usd: "1"

      - if: always() && steps.almanac.outputs.state
        uses: actions/upload-artifact@v4
        with:
          name: almanac-state-${{ matrix.repository }}
          path: ${{ steps.almanac.outputs.state }}
          retention-days: 7
          overwrite: true
