"""IDE-Stream (Adepu, Gyani and Narsimha, 2019). docs/ide-stream.md gives the model as equations."""
