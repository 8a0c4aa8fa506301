"""From measurements to a `Model`: evidence, the term search and the verdict."""
