package config

func checkTransport(*document, *Setup) {}
