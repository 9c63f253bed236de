package schemas

// ABConfig gives the two sides of `muster ab`.
type ABConfig struct{}
