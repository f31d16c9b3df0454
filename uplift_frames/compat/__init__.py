"""Array functions with other libraries' signatures, so that moving here is a change of import."""
