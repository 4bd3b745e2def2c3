package jinja

import (
	"strconv"
	"strings"
)

// The functions below go from the loosest binding to the tightest.

// tuple parses one item, or several with commas between.
func (p *parser) tuple(item func() expression) expression {
	first := item()
	if !p.sees(",") {
		return first
	}
	items := []expression{first}
	for p.accept(",") && !p.sees("}}", "%}", ")") {
		items = append(items, item())
	}
	return listLiteral{tuple, items}
}

func (p *parser) expression() expression {
	defer p.nest()()
	e := p.or()
	for p.accept("if") {
		c := conditional{then: e, condition: p.or(), otherwise: constant{undefined{}}}
		if p.accept("else") {
			c.otherwise = p.expression()
		}
		e = c
	}
	return e
}

func (p *parser) or() expression {
	e := p.and()
	for p.accept("or") {
		e = logical{stopAt: true, left: e, right: p.and()}
	}
	return e
}

func (p *parser) and() expression {
	e := p.not()
	for p.accept("and") {
		e = logical{stopAt: false, left: e, right: p.not()}
	}
	return e
}

func (p *parser) not() expression {
	if p.accept("not") {
		defer p.nest()()
		return negation{p.not()}
	}
	return p.comparison()
}

func (p *parser) comparison() expression {
	c := &comparison{first: p.sum()}
	for {
		switch {
		case p.sees("==", "!=", "<", "<=", ">", ">=", "in"):
			c.links = append(c.links, link{p.next().text, p.sum()})
		case p.accept("not", "in"):
			c.links = append(c.links, link{"not in", p.sum()})
		case len(c.links) == 0:
			return c.first
		default:
			return c
		}
	}
}

func (p *parser) sum() expression           { return p.binary(p.concatenation, "+", "-") }
func (p *parser) concatenation() expression { return p.binary(p.product, "~") }
func (p *parser) product() expression       { return p.binary(p.power, "*", "/", "//", "%") }
func (p *parser) power() expression         { return p.binary(p.filtered, "**") }
func (p *parser) filtered() expression      { return p.filters(p.signed()) }

func (p *parser) binary(operand func() expression, operators ...string) expression {
	e := operand()
	for p.sees(operators...) {
		t := p.next()
		e = &binary{line: t.line, operator: t.text, left: e, right: operand()}
	}
	return e
}

// filters parses the filters and tests that follow e.
func (p *parser) filters(e expression) expression {
	for {
		switch {
		case p.accept("|"):
			e = p.filter(e)
		case p.accept("is", "not"):
			e = negation{p.test(e)}
		case p.accept("is"):
			e = p.test(e)
		case p.sees("("):
			e = p.call(e)
		default:
			return e
		}
	}
}

func (p *parser) filter(subject expression) expression {
	a := &application{line: p.peek().line, subject: subject}
	a.builtin = findFilter(p.name())
	if p.accept("(") {
		a.arguments = p.arguments()
	}
	return a
}

func (p *parser) test(subject expression) expression {
	a := &application{line: p.peek().line, subject: subject}
	a.builtin = findTest(p.name())
	if p.accept("(") {
		a.arguments = p.arguments()
	} else if p.sees("[", "{") || p.peek().kind != operatorToken && !p.sees("else", "or", "and") {
		a.arguments = []argument{{value: p.postfix(p.primary())}}
	}
	return a
}

func (p *parser) signed() expression {
	if p.sees("-", "+") {
		defer p.nest()()
		return sign{negative: p.next().text == "-", operand: p.signed()}
	}
	return p.postfix(p.primary())
}

func (p *parser) postfix(e expression) expression {
	for {
		switch {
		case p.accept("."):
			if p.peek().kind == numberToken {
				e = &subscript{e, p.primary()}
			} else {
				e = &attribute{e, p.name()}
			}
		case p.accept("["):
			e = p.subscript(e)
			p.expect("]")
		case p.sees("("):
			e = p.call(e)
		default:
			return e
		}
	}
}

func (p *parser) subscript(object expression) expression {
	bound := func() expression {
		if p.sees(":", "]") {
			return constant{nil}
		}
		return p.expression()
	}
	start := bound()
	if !p.accept(":") {
		return &subscript{object, start}
	}
	s := &slice{object: object, start: start, stop: bound(), stride: constant{nil}}
	if p.accept(":") {
		s.stride = bound()
	}
	return s
}

func (p *parser) call(callee expression) expression {
	return &call{line: p.next().line, callee: callee, arguments: p.arguments()}
}

func (p *parser) arguments() (arguments []argument) {
	p.commas(")", func() {
		var a argument
		if t := p.peek(); p.accept("*") || p.accept("**") || t.kind == nameToken && p.accept(t.text, "=") {
			a.name = t.text
		}
		a.value = p.expression()
		arguments = append(arguments, a)
	})
	return arguments
}

func (p *parser) primary() expression {
	switch t := p.peek(); {
	case t.kind == nameToken:
		return p.variable(p.name())
	case t.kind == numberToken:
		return constant{parseNumber(p.next().text)}
	case t.kind == stringToken:
		var b strings.Builder
		for p.peek().kind == stringToken {
			b.WriteString(p.next().text)
		}
		return constant{Trusted(b.String())}
	case p.accept("(", ")"):
		return listLiteral{kind: tuple}
	case p.accept("("):
		e := p.tuple(p.expression)
		p.expect(")")
		return e
	case p.accept("["):
		l := listLiteral{kind: list}
		p.commas("]", func() { l.items = append(l.items, p.expression()) })
		return l
	case p.accept("{"):
		var d dictLiteral
		p.commas("}", func() {
			key := p.expression()
			p.expect(":")
			d = append(d, [2]expression{key, p.expression()})
		})
		return d
	}
	p.unexpected("an expression")
	return nil
}

func (p *parser) variable(name string) expression {
	if v, ok := keywordValue(name); ok {
		return constant{v}
	}
	if m := p.macro; m != nil {
		m.varargs = m.varargs || name == "varargs"
		m.kwargs = m.kwargs || name == "kwargs"
		m.caller = m.caller || name == "caller"
	}
	return &variable{name, undefined{name: name}}
}

func keywordValue(name string) (Value, bool) {
	switch name {
	case "true", "True":
		return true, true
	case "false", "False":
		return false, true
	}
	return nil, name == "none" || name == "None"
}

func parseNumber(text string) Value {
	if floatSyntax.MatchString(text) {
		f, _ := strconv.ParseFloat(text, 64) // out of range is infinite, as in Python
		return f
	}
	n, err := strconv.ParseInt(text, 0, 64)
	if err != nil {
		overflow()
	}
	return int(n)
}
