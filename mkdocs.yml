site_name: activesindy
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - Experiments: [laboratory.md, campaigns.md, verdicts.md, design-space.md, simulators.md, acquisitions.md, comparing.md]
  - Data: [fitting.md, forms.md, mechanisms.md, files.md, pendulum.md, fields.md, streams.md, sampling.md, diagnostics.md]
  - Results: [results/verdicts.md, results/entropy.md, results/speed.md]
  - Background: [benchmarks.md, papers.md, method.md, architecture.md]
  - api.md
