"""Every figure of a run, as a Vega-Lite specification that the page, the files and the notebook all draw."""
