package artifacts

import (
	"errors"
	"time"

	"muster/schemas"
)

// SaveJudged writes a run that [muster/runner/verdict.Rejudge] returned into a new
// directory under outputDir, and returns the path of its run.json.
func SaveJudged(judged *schemas.Run, outputDir string, by schemas.Tool) (string, error) {
	if judged.Rejudged == nil {
		return "", errors.New("the run is no judged copy")
	}
	// Save would refuse it too, but only after an empty directory was left behind.
	if judged.Altered() {
		return "", ErrAltered
	}
	now := time.Now().UTC()
	judged.Rejudged.At = now
	judged.Rejudged.By = by
	return saveNew(judged, outputDir, now, (*Directory).Save)
}

// SaveImported gives a run of the importer its id, tool and times, writes it into
// a new directory under outputDir, and returns the path of its run.json.
func SaveImported(run *schemas.Run, outputDir string, by schemas.Tool) (string, error) {
	now := time.Now().UTC()
	run.Tool = by
	run.StartedAt = now
	run.FinishedAt = now
	run.Config.Artifacts.OutputDir = schemas.Path(outputDir)
	return saveNew(run, outputDir, now, (*Directory).saveOnce)
}

func saveNew(run *schemas.Run, outputDir string, now time.Time, save func(*Directory, *schemas.Run) error) (string, error) {
	dir, err := Create(outputDir, now)
	if err != nil {
		return "", err
	}
	run.RunID = dir.RunID()
	if err := save(dir, run); err != nil {
		dir.removeIfEmpty()
		return "", err
	}
	return dir.RunFile(), nil
}
