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
	Out     string       `xml:"system-out,omitempty"`
}

type junitRemark struct {
	Message string `xml:"message,attr"`
	Type    string `xml:"type,attr,omitempty"`
	Text    string `xml:",cdata"`
}

// checkJUnit makes a test of the verdict, of each port and of each finding.
// The first two kinds have the same names from run to run.
func checkJUnit(w io.Writer, c *report.Check, o Options) error {
	suite := junitSuite{Name: "kubectl-nodeport", Out: plainText(o, func(p *page) {
		p.realTables(c)
		p.basis(c.Inputs, c.Assumptions, c.Notes)
		p.closing(checkClosing(c, o), nil, c.Probes)
	})}
	suite.addVerdict(c, o)
	suite.addPorts(c, o)
	for _, f := range c.Findings {
		remark := &junitRemark{Message: f.Summary, Text: plainText(o, func(p *page) { p.section(section{Finding: f}) })}
		suite.add(junitCase{Class: "findings." + f.ID, Name: f.Summary}, remark, status([]report.Finding{f}, o))
	}
	suite.addResolved(c)
	return suite.write(w)
}

func (s *junitSuite) write(w io.Writer) error {
	encoded, err := xml.MarshalIndent(junitSuites{
		Name: s.Name, Tests: s.Tests, Failures: s.Failures, Errors: s.Errors, Suite: *s,
	}, "", "  ")
	if err != nil {
		return err
	}
	_, err = w.Write(slices.Concat([]byte(xml.Header), encoded, []byte("\n")))
	return err
}

// addVerdict adds the test that holds the answer, and ends as the exit status does.
func (s *junitSuite) addVerdict(c *report.Check, o Options) {
	a := checkAnswer(c, o)
	text := plainText(o, func(p *page) {
		p.answer(a)
		p.comparison(c)
	})
	exit := c.Status(o.FailOn...)
	if o.Strict {
		exit = Strictly(exit, c.Unseen)
	}
	test := junitCase{Class: "check", Name: "verdict"}
	if exit == report.Passed && a.Headline.Tone == good {
		test.Out = text
		s.add(test, nil, exit)
		return
	}
	message := strings.TrimSpace(a.Headline.Text + " " + strings.Join(a.Causes, "; "))
	s.add(test, &junitRemark{Message: message, Text: text}, exit)
}

func (s *junitSuite) addPorts(c *report.Check, o Options) {
	reallyFailing := map[string]bool{}
	for _, probe := range c.Probes {
		if probe.Observed.Failing() > 0 {
			reallyFailing[probe.Service] = true
		}
	}
	for _, r := range c.Reachability {
		causes := mapped(explaining(allResults(r)), func(i int) report.Finding { return c.Findings[i] })
		remark := portRemark(r, causes, o)
		for _, port := range r.Ports {
			test := junitCase{Class: "ports", Name: portName(port)}
			if remark != nil || !reallyFailing[port.Service] {
				s.add(test, remark, status(causes, o))
				continue
			}
			about := filtered(c.Findings, func(f report.Finding) bool { return slices.Contains(f.Services, port.Service) })
			s.add(test, &junitRemark{Message: "real connections to " + port.Service + " fail"}, status(about, o))
		}
	}
}

// portRemark returns nil for ports that work in simulation.
func portRemark(r report.Reachability, causes []report.Finding, o Options) *junitRemark {
	if !isTroubled(r) {
		return nil
	}
	remark := &junitRemark{Message: "not every connection is known to work"}
	if len(causes) > 0 {
		remark.Message = strings.Join(mapped(causes, func(f report.Finding) string { return f.Summary }), "; ")
	}
	if !isUnknown(r) {
		remark.Text = plainText(o, func(p *page) { p.reachability(r) })
	}
	return remark
}

func status(findings []report.Finding, o Options) report.Status {
	return (&report.Check{Findings: findings}).Status(o.FailOn...)
}

// add adds a test, which passes if there is no remark. A test whose trouble sets
// no exit status is skipped, so that CI shows a failure only where the command fails.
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
