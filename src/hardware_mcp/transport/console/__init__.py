"""The web console: a static page that calls the HTTP API, and its sign-in."""
