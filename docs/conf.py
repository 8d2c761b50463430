"""Sphinx settings."""

project = "xpod"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
napoleon_use_ivar = True
# scikit-learn adds these to every estimator, with links into its own manual.
autodoc_default_options = {"exclude-members": "set_predict_request, set_predict_proba_request"}
