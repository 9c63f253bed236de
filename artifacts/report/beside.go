package report

import (
	"os"
	"path/filepath"

	"muster/schemas"
)

// Beside returns the paths of the reports that a run's directory has, by format.
func Beside(dir string) map[schemas.ReportFormat]string {
	paths := map[schemas.ReportFormat]string{}
	for format, name := range fileNames {
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			paths[format] = path
		}
	}
	return paths
}
