"""Files for readers: the explorable report, and tables for papers and spreadsheets."""
