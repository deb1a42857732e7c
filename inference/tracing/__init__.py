"""Running a program, learning its structure, and choosing a route for each site."""
