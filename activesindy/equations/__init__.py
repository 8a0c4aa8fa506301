"""Libraries of terms, and the vector fields, rollouts and sensitivities built from them."""
