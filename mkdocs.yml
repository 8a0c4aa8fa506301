site_name: activesindy
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
extra_css: [style.css]
hooks: [docs/mathml.py]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - md_in_html
  - pymdownx.arithmatex: {generic: true}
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
  - Getting started:
      - Install and quick start: index.md
      - concepts.md
      - glossary.md
      - pysindy.md
  - Tutorials:
      - tutorials/torchdiffeq.md
      - tutorials/acquisition.md
      - tutorials/surrogate.md
      - tutorials/comparison.md
      - tutorials/shell.md
  - What you know of the equations:
      - Nothing: forms.md
      - The inputs and sensors: plants.md
      - Some terms: terms.md
      - The mechanism: mechanisms.md
      - The species: reactions.md
      - reaction-search.md
      - Rival mechanisms: rivals.md
      - Switches and steady states: events.md
      - inputs.md
  - Experiments: [laboratory.md, campaigns.md, design-space.md, simulators.md, acquisitions.md, comparing.md]
  - Reading the result: [verdicts.md, findings.md, plots.md, gallery.md]
  - Data:
      - fitting.md
      - files.md
      - noise.md
      - PEtab: petab.md
      - pendulum.md
      - fields.md
      - streams.md
      - sampling.md
      - diagnostics.md
  - Results:
      - results/index.md
      - results/benchmarks.md
      - results/verdicts.md
      - results/speed.md
      - results/designs.md
      - results/forms.md
      - results/networks.md
      - results/plants.md
      - results/entropy.md
      - results/fields.md
      - results/streams.md
      - results/sampling.md
      - results/papers.md
  - Reference: [method.md, api.md, commands.md, architecture.md, references.md]
