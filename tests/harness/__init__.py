"""What tests are written with. docs/development.md is the guide."""
