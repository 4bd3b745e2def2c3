package driver

import "fmt"

// Check returns an error unless the copy stays within allocations of these sizes.
func (c Copy) Check(toBytes, fromBytes int) error {
	if min(c.Bytes, c.ToOffset, c.FromOffset) < 0 || c.ToOffset+c.Bytes > toBytes || c.FromOffset+c.Bytes > fromBytes {
		return fmt.Errorf("cannot copy %d bytes from offset %d of %d to offset %d of %d", c.Bytes, c.FromOffset, fromBytes, c.ToOffset, toBytes)
	}
	return nil
}
