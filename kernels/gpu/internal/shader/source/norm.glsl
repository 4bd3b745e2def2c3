// normed finishes a norm, given the mean that it removes and the mean square of what is left.
float normed(Norm norm, uint column, float x, float mean, float meanSquare) {
    x = (x - mean) * normFactor(meanSquare + norm.epsilon) * floatAt(norm.weights + column);
    return norm.bias == 0 ? x : x + floatAt(norm.bias + column);
}
