site_name: fuseray
use_directory_urls: false # So that site/index.html works without a server.

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  omitted_files: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            extensions: [tools/reference.py]
            filters: ["!^_"]
            inherited_members: true
            members_order: alphabetical
            show_bases: false
            show_if_no_docstring: true
            show_attribute_values: false
            show_root_heading: true
            show_source: false

nav:
  - index.md
  - Start: [install.md, jit.md, using.md, gradients.md, gallery.md, numpy.md, porting.md]
  - Subjects:
      - algorithms.md
      - kernels.md
      - linear-algebra.md
      - signals.md
      - special.md
      - image-filters.md
      - segmentation.md
      - image-geometry.md
      - vision.md
      - files-and-plots.md
      - exchange.md
  - In depth: [devices.md, streams.md, performance.md, reliability.md, architecture.md]
  - Reference:
      - reference/arrays.md
      - reference/numerics.md
      - reference/images.md
      - reference/runtime.md
