package iptables

import (
	"fmt"
	"strings"
)

// spec is a rule's arguments, sorted by what they belong to.
type spec struct {
	// basic has the options of iptables itself, in the order of basicOptions.
	basic   [len(basicOptions)]option
	matches []clause
	// target has no name if the rule has none.
	target clause
	isGoto bool
}

// option is one option as given, under the name that iptables-save prints.
type option struct {
	name        string
	not         bool
	arg, second string
}

// clause is a match or a target, with its options.
type clause struct {
	name string
	// extension is nil for a chain, and for what is not modelled.
	extension *extension
	options   options
	// foreign is the first option that the extension does not list.
	foreign string
}

type options []option

func (list options) find(name string) (option, bool) {
	for _, o := range list {
		if o.name == name {
			return o, true
		}
	}
	return option{}, false
}

func (list options) has(name string) bool {
	_, found := list.find(name)
	return found
}

func (list options) arg(name, otherwise string) string {
	if o, found := list.find(name); found {
		return o.arg
	}
	return otherwise
}

// extension is a match or a target.
type extension struct {
	syntax syntax
	// build is nil for an extension that changes no packet's fate.
	build func(*builder, options)
}

// syntax maps each spelling of an option to its form.
type syntax map[string]form

type form struct {
	name string
	args int
}

// takes reads a list such as "--dport|--destination-port= --syn", where each
// "=" stands for one argument.
func takes(list string) syntax {
	s := syntax{}
	for entry := range strings.FieldsSeq(list) {
		names := strings.Split(strings.TrimRight(entry, "="), "|")
		for _, name := range names {
			s[name] = form{names[0], strings.Count(entry, "=")}
		}
	}
	return s
}

var (
	commonSyntax = takes("-s|--source|--src= -d|--destination|--dst= -i|--in-interface= -o|--out-interface= " +
		"-p|--protocol= -f|--fragment -m|--match= -j|--jump= -g|--goto= -c|--set-counters== -4|--ipv4 -6|--ipv6")
	// freeText are the options whose argument may look like another option.
	freeText = takes("--comment= --log-prefix= --nflog-prefix= --ulog-prefix= --string= --hex-string=")
)

const (
	basicOptions   = "sdiopf" // their letters
	protocolOption = 4        // in basicOptions
)

// parse reads the arguments after the chain's name, reusing the spec's memory.
func (s *spec) parse(args []string) error {
	*s = spec{matches: s.matches[:0], target: clause{options: s.target.options[:0]}}
	var last *clause
	for len(args) > 0 {
		o := option{not: args[0] == "!"}
		if o.not {
			args = args[1:]
		}
		if len(args) == 0 {
			return fmt.Errorf("nothing follows %q", "!")
		}
		o.name, args = args[0], args[1:]
		if !strings.HasPrefix(o.name, "-") || strings.Trim(o.name, "-") == "" {
			return fmt.Errorf("%.40q is not an option", o.name)
		}
		f, common := commonSyntax[o.name]
		var owner *clause
		if !common {
			owner, f = s.owner(o.name, last)
			if owner == nil {
				return fmt.Errorf("no match or target takes %.40q", o.name)
			}
		}
		if f.name == "" {
			args = owner.skipForeign(o, args)
			continue
		}
		var err error
		args, err = o.take(f, args)
		if err != nil {
			return err
		}
		if !common {
			owner.options = append(owner.options, o)
			last = owner
			continue
		}
		last, err = s.setCommon(o, last)
		if err != nil {
			return err
		}
	}
	return nil
}

func (o *option) take(f form, args []string) ([]string, error) {
	o.name = f.name
	if f.args > 0 && len(args) > 1 && args[0] == "!" && freeText[f.name].args == 0 { // before iptables 1.4.3
		o.not, args = true, args[1:]
	}
	if len(args) < f.args {
		return nil, fmt.Errorf("%s lacks its argument", o.name)
	}
	if f.args > 0 {
		o.arg = args[0]
	}
	if f.args > 1 {
		o.second = args[1]
	}
	return args[f.args:], nil
}

func (c *clause) skipForeign(o option, args []string) []string {
	if c.foreign == "" {
		c.foreign = o.name
	}
	n := min(freeText[o.name].args, len(args))
	for n < len(args) && args[n] != "!" && !strings.HasPrefix(args[n], "-") {
		n++
	}
	o.arg = strings.Join(args[:n], " ")
	c.options = append(c.options, o)
	return args[n:]
}

// setCommon returns the clause that the next options most likely belong to.
func (s *spec) setCommon(o option, last *clause) (*clause, error) {
	if i := strings.IndexByte(basicOptions, o.name[1]); i >= 0 {
		if s.basic[i].name != "" {
			return nil, fmt.Errorf("%s is given twice", o.name)
		}
		s.basic[i] = o
		return last, nil
	}
	switch {
	case o.not:
		return nil, fmt.Errorf("%s cannot be negated", o.name)
	case o.name == "-m":
		return s.addMatch(o.arg), nil
	case o.name != "-j" && o.name != "-g":
		return last, nil
	case s.target.name != "" || o.arg == "":
		return nil, fmt.Errorf("%s must name the rule's only target", o.name)
	}
	s.target.name, s.isGoto = o.arg, o.name == "-g"
	if !s.isGoto {
		s.target.extension = targets[o.arg]
	}
	return &s.target, nil
}

func (s *spec) addMatch(name string) *clause {
	var spare options
	if n := len(s.matches); n < cap(s.matches) {
		spare = s.matches[:n+1][n].options[:0]
	}
	s.matches = append(s.matches, clause{name: name, extension: matches[name], options: spare})
	return &s.matches[len(s.matches)-1]
}

// owner finds the clause that takes an option. Like iptables, it loads the
// protocol's own match if need be. The form is zero for a foreign option.
func (s *spec) owner(name string, last *clause) (*clause, form) {
	if last != nil {
		f := last.form(name)
		unmodelledMatch := last.extension == nil && last != &s.target
		if f.name != "" || unmodelledMatch {
			return last, f
		}
	}
	for i := len(s.matches) - 1; i >= 0; i-- {
		if f := s.matches[i].form(name); f.name != "" {
			return &s.matches[i], f
		}
	}
	if f := s.target.form(name); f.name != "" {
		return &s.target, f
	}
	implied := protocolMatch(s.basic[protocolOption].arg)
	if e := matches[implied]; e != nil && e.syntax[name].name != "" {
		return s.addMatch(implied), e.syntax[name]
	}
	return last, form{}
}

func (c *clause) form(name string) form {
	if c.extension == nil {
		return form{}
	}
	return c.extension.syntax[name]
}

// String spells the arguments in the order and with the names of iptables-save.
func (s *spec) String() string {
	var b strings.Builder
	for i, o := range s.basic {
		if a, ok := parseAddr(o.arg); ok && i < 2 {
			o.arg = fmt.Sprintf("%s/%d", a, a.BitLen())
		}
		o.write(&b)
	}
	for _, c := range s.matches {
		c.write(&b, "-m")
	}
	if s.isGoto {
		s.target.write(&b, "-g")
	} else if s.target.name != "" {
		s.target.write(&b, "-j")
	}
	return strings.TrimPrefix(b.String(), " ")
}

func (c *clause) write(b *strings.Builder, flag string) {
	option{name: flag, arg: c.name}.write(b)
	for _, o := range c.options {
		o.write(b)
	}
}

func (o option) write(b *strings.Builder) {
	if o.not {
		b.WriteString(" !")
	}
	if freeText[o.name].args > 0 {
		o.arg = quote(o.arg)
	}
	for _, word := range []string{o.name, o.arg, o.second} {
		if word != "" {
			b.WriteString(" " + word)
		}
	}
}
