package configs

import "strings"

// Nearest returns the candidate that a mistyped or shortened word most likely meant, if any is close.
func Nearest(word string, candidates []string) (string, bool) {
	const longestWord = 64 // nothing longer is a slip of the finger, and the distance is quadratic
	word = strings.TrimLeft(word, "-")
	if len(word) > longestWord {
		return "", false
	}
	best, bestDistance := "", 2+len(word)/4
	for _, candidate := range candidates {
		bare := strings.TrimLeft(candidate, "-")
		distance := editDistance(word, bare)
		if distance >= max(len(word), len(bare)) {
			continue // nothing in common
		}
		if len(word) >= 3 && strings.HasPrefix(bare, word) {
			distance = min(distance, 1)
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	return best, best != ""
}

// editDistance counts the insertions, deletions, replacements and swaps of neighbours that turn a into b.
func editDistance(a, b string) int {
	d := make([][]int, len(a)+1)
	for i := range d {
		d[i] = make([]int, len(b)+1)
		for j := range d[i] {
			if i == 0 || j == 0 {
				d[i][j] = i + j
				continue
			}
			replace := d[i-1][j-1]
			if a[i-1] != b[j-1] {
				replace++
			}
			d[i][j] = min(replace, d[i-1][j]+1, d[i][j-1]+1)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				d[i][j] = min(d[i][j], d[i-2][j-2]+1)
			}
		}
	}
	return d[len(a)][len(b)]
}
