"""Any transformers seq2seq model. Importing that library takes seconds, so this package loads on demand."""
