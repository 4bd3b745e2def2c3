package kvcache

import (
	"slices"

	"github.com/hotseat/hotseat/internal/prefix"
)

// A node is a page's place in the prefix index, or the root of a scope's tree.
type node struct {
	page    Page
	scope   Scope
	tokens  []int32 // those computed so far
	bytes   int64
	holders int

	parent   *node   // nil while the page cannot be found
	children []*node // in order of their tokens, which puts the best match for any text beside where it would go

	// The pages of other groups are not in the tree, but hang on a host that is.
	window    *node
	snapshots []*node
	host      *node
	valued    bool // it is a window page that sequences are expected to go on from
}

// hang makes n the window page of a host.
func (n *node) hang(host *node) { n.host, host.window = host, n }

func (n *node) unhang() {
	if host := n.host; host != nil && host.window == n {
		host.window = nil
	} else if host != nil {
		host.snapshots = slices.DeleteFunc(host.snapshots, func(other *node) bool { return other == n })
	}
	n.host = nil
}

// search returns where among the children the first page with these tokens is, or would be.
func (n *node) search(tokens []int32) int {
	i, _ := slices.BinarySearchFunc(n.children, tokens, func(child *node, tokens []int32) int {
		return slices.Compare(child.tokens, tokens)
	})
	return i
}

// closest returns the child that has the longest prefix in common with tokens, and the length of that prefix.
func (n *node) closest(tokens []int32) (best *node, common int) {
	if n == nil {
		return nil, 0
	}
	i := n.search(tokens)
	for _, child := range n.children[max(i-1, 0):min(i+1, len(n.children))] {
		if k := prefix.Common(child.tokens, tokens); k > common {
			best, common = child, k
		}
	}
	return best, common
}

func (n *node) attach(parent *node) {
	n.parent = parent
	parent.children = slices.Insert(parent.children, parent.search(n.tokens), n)
}

func (n *node) detach() {
	i := n.rank()
	n.parent.children = slices.Delete(n.parent.children, i, i+1)
	n.parent = nil
}

// rank returns the page's place among its siblings, some of which may have the same tokens.
func (n *node) rank() int {
	first := n.parent.search(n.tokens)
	return first + slices.Index(n.parent.children[first:], n)
}

// redundant reports whether a sibling begins with all of the page's tokens, and has a window page if it has.
func (n *node) redundant() bool {
	siblings, i := n.parent.children, n.rank()
	covers := func(j int) bool {
		return j >= 0 && j < len(siblings) && prefix.Common(siblings[j].tokens, n.tokens) == len(n.tokens) &&
			(n.window == nil || siblings[j].window != nil)
	}
	return covers(i-1) || covers(i+1)
}
