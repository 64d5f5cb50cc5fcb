"""The science of the link, as functions on arrays."""
