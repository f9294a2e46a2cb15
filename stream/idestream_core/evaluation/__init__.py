"""How good the outputs are, measured as they stream by and in bounded memory."""
