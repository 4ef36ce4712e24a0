"""Browser tests. They form a package, so that the package-scoped browser and its event loop close after them."""
