package render

import (
	"encoding/xml"
	"io"
	"slices"
	"strings"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

type junitSuites struct {
	XMLName  xml.Name   `xml:"testsuites"`
	Name     string     `xml:"name,attr"`
	Tests    int        `xml:"tests,attr"`
	Failures int        `xml:"failures,attr"`
	Errors   int        `xml:"errors,attr"`
	Suite    junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
	Skipped  int    `xml:"skipped,attr"`
	// Time is always 0: some readers need it, and the output must not vary.
	Time  int         `xml:"time,attr"`
	Cases []junitCase `xml:"testcase"`
	Out   string      `xml:"system-out"`
}

type junitCase struct {
	Class   string       `xml:"classname,attr"`
	Name    string       `xml:"name,attr"`
	Time    int          `xml:"time,attr"`
	Skipped *junitRemark `xml:"skipped"`
	Error   *junitRemark `xml:"error"`
	Failure *junitRemark `xml:"failure"`
}

type junitRemark struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",cdata"`
}

// checkJUnit makes a test of each port, whose name is the same from run to run,
// and one of each finding.
func checkJUnit(w io.Writer, c *report.Check, o Options) error {
	o.Color, o.Width = false, 0
	text := func(draw func(*page)) string {
		p := newPage(o)
		draw(p)
		return strings.TrimSpace(p.text.String())
	}
	suite := junitSuite{Name: "kubectl-nodeport", Out: text(func(p *page) {
		p.probes(c.Probes)
		p.basis(c.Inputs, c.Assumptions, c.Notes)
		p.closing(verdict(c), nil, c.Probes...)
	})}
	for _, r := range c.Reachability {
		var causes []report.Finding
		for _, i := range explaining(allResults(r)) {
			causes = append(causes, c.Findings[i])
		}
		var remark *junitRemark
		if isTroubled(r) {
			remark = &junitRemark{Message: "not every connection works", Text: text(func(p *page) { p.reachability(r) })}
		}
		if len(causes) > 0 && remark != nil {
			remark.Message = strings.Join(mapped(causes, func(f report.Finding) string { return f.Summary }), "; ")
		}
		for _, port := range r.Ports {
			suite.add(junitCase{Class: "ports", Name: portName(port)}, remark, status(causes, o))
		}
	}
	for _, f := range c.Findings {
		remark := &junitRemark{Message: f.Summary, Text: text(func(p *page) { p.finding(f) })}
		suite.add(junitCase{Class: "findings." + f.ID, Name: f.Summary}, remark, status([]report.Finding{f}, o))
	}

	encoded, err := xml.MarshalIndent(junitSuites{
		Name: suite.Name, Tests: suite.Tests, Failures: suite.Failures, Errors: suite.Errors, Suite: suite,
	}, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(slices.Concat([]byte(xml.Header), encoded, []byte("\n")))
	return err
}

func status(findings []report.Finding, o Options) report.Status {
	return (&report.Check{Findings: findings}).Status(o.FailOn...)
}

// add adds a test, which passes if there is no remark. What is wrong but does
// not set the exit status is skipped, so that the report agrees with it.
func (s *junitSuite) add(test junitCase, remark *junitRemark, status report.Status) {
	switch {
	case remark == nil:
	case status == report.Failed:
		test.Failure = &junitRemark{remark.Message, "failed", remark.Text}
		s.Failures++
	case status == report.Undecided:
		test.Error = &junitRemark{remark.Message, "undecided", remark.Text}
		s.Errors++
	default:
		test.Skipped = remark
		s.Skipped++
	}
	s.Tests++
	s.Cases = append(s.Cases, test)
}
