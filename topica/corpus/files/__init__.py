"""Reading users' files into tables of documents."""
