"""The paper's system: Point-BERT, a feature pool and a folding decoder."""
