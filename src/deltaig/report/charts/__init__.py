"""Each chart is described once, as `shapes`.

The report's template draws shapes with `svg`, as markup that reflows, and `painter` draws them on
Matplotlib axes. Neither knows what a chart is about.
"""
