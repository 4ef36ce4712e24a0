"""Route handlers, which parse the request, call a component and build the response."""
