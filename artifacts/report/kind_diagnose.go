package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	doc "muster/artifacts/report/internal/document"
	"muster/schemas"
	"muster/schemas/words"
)

func init() { sections[schemas.KindDiagnose] = diagnoseSection }

func diagnoseSection(s *stage) section {
	diagnose := basicSection(s)
	diagnose.title = "Diagnosis report"
	diagnose.command = "diagnose"
	diagnose.shortTally = "no diagnosis"
	if s.Diagnosis != nil {
		diagnose.shortTally = words.Diagnosis(s.Diagnosis)
		diagnose.tally = "The search found " + diagnose.shortTally + withTopology(s.Topology) + "."
	}
	diagnose.grounds = diagnosisGrounds(s.Diagnosis)
	diagnose.chapters = func() []doc.Section { return []doc.Section{s.failureChapter(), s.diagnosisChapter()} }
	diagnose.terminal = func() []doc.Block { return s.terminalDiagnosis() }
	diagnose.tests = func() []testGroup { return append(s.caseTests(), suspectTests(s.Diagnosis)) }
	return diagnose
}

// diagnosisGrounds are shown only under a pass, which a diagnosis that found anything rules out.
func diagnosisGrounds(d *schemas.Diagnosis) []doc.Fact {
	if d == nil {
		return nil
	}
	return []doc.Fact{{Tone: doc.Good, Label: "Diagnosis", Text: "no node, rail or link that was tested is slower than the others."}}
}

func suspectTests(d *schemas.Diagnosis) testGroup {
	return testGroup{"diagnosis", each(valueOf(d).Suspects, func(s schemas.Suspect) junitCase {
		return junitTest(words.Suspect(s), doc.Bad, strings.Join(s.Evidence, "\n"), "")
	})}
}

// terminalDiagnosis has the conclusions first, and then the figures that they rest on.
func (s *stage) terminalDiagnosis() []doc.Block {
	d := s.Diagnosis
	if d == nil {
		return nil
	}
	cause := fmt.Sprintf("Diagnosis, because %s missed a bandwidth gate: %s", d.StartedBy, words.Diagnosis(d))
	fleet := terminalTable("ALL_REDUCE AT "+d.Size.String(), "FLEET GB/s", "NOISE", "SLOW BELOW", "LIMIT")
	for _, f := range d.Fleet {
		noise := fmt.Sprintf("%.1f%%", 100*f.Noise)
		fleet.Add(doc.Cells(testName(f), words.Figure(f.BusBW), noise, slowBelow(f), orDash(figure(f.Limit))))
	}
	racks := terminalTable("RACK", "PAIRS WITHIN GB/s", "PAIRS ACROSS GB/s")
	for _, rack := range d.Racks {
		racks.Add(doc.Cells(rack.Name, orDash(figure(rack.Within)), orDash(figure(rack.Across))))
	}
	return slices.Concat([]doc.Block{doc.Paragraph(when(d.StartedBy != "", cause))}, s.terminalSuspects(), []doc.Block{fleet, racks})
}

// slowBelow is 0 where the tests vary so much that no figure would count as slow.
func slowBelow(f schemas.FleetFigure) string { return cmp.Or(figure(f.SlowBelow), "too noisy to tell") }

// terminalSuspects is what a diagnosis has concluded, without its figures.
func (s *stage) terminalSuspects() (blocks []doc.Block) {
	d := s.Diagnosis
	if d == nil {
		return nil
	}
	list := func(caption string, items []string) {
		if len(items) > 0 {
			blocks = append(blocks, doc.Code{Caption: caption, Text: strings.Join(items, "\n")})
		}
	}
	for _, suspect := range d.Suspects {
		list("Suspect "+words.Suspect(suspect), slices.Concat(suspectHardware(suspect), suspect.Evidence))
	}
	list("Missed limits", d.MissedLimits)
	list("Undecided", d.Doubts)
	list("Notes", d.Notes)
	list("Not covered", d.NotCovered)
	if len(d.Exclude) > 0 {
		blocks = append(blocks, doc.Paragraph("To run without the suspects: "+s.run.excludeFlags(d.Exclude)))
	}
	return blocks
}

// testName says what a figure of the fleet is for, as in "pair across racks".
func testName(f schemas.FleetFigure) string {
	return joined(" ", string(f.Test), when(f.Test == schemas.TestNode, "alone"), optional(f.Rail), when(f.AcrossRacks, "across racks"))
}

// portName spells a port as the checks and NCCL_IB_HCA do.
func portName(nic schemas.NIC) string { return fmt.Sprintf("%s:%d", nic.Device, nic.Port) }

func suspectHardware(s schemas.Suspect) []string {
	if s.GPU == nil {
		return nil
	}
	gpu := fmt.Sprintf("local rank %d has the %s at %s", valueOf(s.Rail), s.GPU.Model, s.GPU.BusID)
	return []string{joined(", nearest to ", gpu, strings.Join(each(s.NICs, portName), " and "))}
}
