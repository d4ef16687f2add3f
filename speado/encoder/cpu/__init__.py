"""The bundled architecture as int8 kernels, compiled at start-up for the CPU at hand."""
