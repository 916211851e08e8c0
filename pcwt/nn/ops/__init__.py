"""Operations on tensors, which have no parameters."""
