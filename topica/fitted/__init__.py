"""Models as users hold them, and what a fit returns."""
