package schemas

// TransportConfig says what `muster transport` tests.
type TransportConfig struct{}

// TransportCase is what one case of the transport suite did and saw.
type TransportCase struct{}
