package config

func checkDiagnose(*document, *Setup) {}
