package schemas

// Import says where an imported run came from.
type Import struct{}
