"""The results schema, tables, figures and the HTML report. It does not import torch."""
