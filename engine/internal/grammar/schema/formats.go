package schema

import (
	"fmt"
	"slices"
	"strings"
)

// The pieces of formats. Some leave out rare forms, such as leap seconds, that common parsers refuse.
const (
	leapYear = `(\d\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)`
	date     = `((?!0000)\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)|02-(0[1-9]|1\d|2[0-8]))|` +
		leapYear + `-02-29)`
	hourMinute = `([01]\d|2[0-3]):[0-5]\d`
	timeOfDay  = hourMinute + `:[0-5]\d(\.\d{1,9})?(Z|[+-]` + hourMinute + `)`

	amount   = `\d{1,6}`
	hours    = `T(` + amount + `H(` + amount + `M(` + amount + `S)?)?|` + amount + `M(` + amount + `S)?|` + amount + `S)`
	days     = `(` + amount + `Y(` + amount + `M(` + amount + `D)?)?|` + amount + `M(` + amount + `D)?|` + amount + `D)`
	duration = `P(` + days + `(` + hours + `)?|` + hours + `|` + amount + `W)`

	octet = `(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)`
	ipv4  = octet + `(\.` + octet + `){3}`
	hex   = `[0-9a-fA-F]`

	// A label with two hyphens in a row could be taken for Punycode, which has rules of its own.
	label    = `[a-zA-Z0-9]([a-zA-Z0-9]|-[a-zA-Z0-9]){0,30}`
	hostname = label + `(\.` + label + `)*`
	domain   = `(` + label + `\.)+[a-zA-Z]{2,24}`
	atom     = "[a-zA-Z0-9!#$%&'*+/=?^_`{|}~-]+"
	email    = `(?=[^@]{1,64}@)` + atom + `(\.` + atom + `)*@` + domain

	pathChar  = `([a-zA-Z0-9._~!$&'()*+,;=:@-]|%` + hex + hex + `)`
	path      = `(/` + pathChar + `*)*`
	query     = `(\?(` + pathChar + `|[/?])*)?(#(` + pathChar + `|[/?])*)?`
	authority = `(` + domain + `|localhost|` + ipv4 + `)(:[1-9]\d{0,3}|:[1-5]\d{4})?`
	uri       = `([a-z][a-z0-9+.-]{0,15}://` + authority + path + `|(urn|mailto|tel|data):` + pathChar + `+` + path + `|file://(/` + pathChar + `*)+)` + query
	reference = `(` + uri + `|(?!//)[a-zA-Z0-9._~-]*` + path + query + `)`

	pointer = `(/([^/~]|~[01])*)*`
)

func ipv6() string {
	const group = hex + `{1,4}`
	forms := []string{fmt.Sprintf(`(%s:){7}%[1]s`, group), `::ffff:` + ipv4}
	for before := range 8 {
		left, right := "", ""
		if before > 0 {
			left = fmt.Sprintf(`%s(:%[1]s){%d}`, group, before-1)
		}
		if before < 7 {
			right = fmt.Sprintf(`(%s(:%[1]s){0,%d})?`, group, 6-before)
		}
		forms = append(forms, left+"::"+right)
	}
	return "(" + strings.Join(forms, "|") + ")"
}

// format returns a format's regular expression, and the most characters that it may have.
func format(name string) (source string, most int) {
	const (
		prefix4 = `/(3[0-2]|[12]?\d)`
		prefix6 = `/(12[0-8]|1[01]\d|[1-9]?\d)`
	)
	switch name {
	case "hostname", "idn-hostname":
		return hostname, 253
	case "email", "idn-email":
		return email, 254
	case "uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8":
		return fmt.Sprintf(`%s{8}-%[1]s{4}-%s%[1]s{3}-[89abAB]%[1]s{3}-%[1]s{12}`, hex, name[4:]), endless
	}
	return map[string]string{
		"date": date, "time": timeOfDay, "date-time": date + "T" + timeOfDay, "duration": duration,
		"uuid": hex + `{8}(-` + hex + `{4}){3}-` + hex + `{12}`,
		"ipv4": ipv4, "ipv6": ipv6(), "ipvanyaddress": ipv4 + "|" + ipv6(),
		"ipv4interface": ipv4 + prefix4, "ipv6interface": ipv6() + prefix6, "ipvanyinterface": ipv4 + prefix4 + "|" + ipv6() + prefix6,
		"uri": uri, "iri": uri, "url": uri, "uri-reference": reference, "iri-reference": reference,
		"json-pointer": pointer, "relative-json-pointer": `(0|[1-9]\d{0,8})(#|` + pointer + `)`,
		"base64": base64, "byte": base64,
	}[name], endless
}

const base64 = `([A-Za-z0-9+/]{4})*([A-Za-z0-9+/][AQgw]==|[A-Za-z0-9+/]{2}[AEIMQUYcgkosw048]=)?`

// readFormat reports whether the format restricts strings.
func (c *compiler) readFormat(n *node, v *value) bool {
	if !c.is(v, text, "a string") {
		return false
	}
	switch v.text {
	case "password", "binary", "path", "file-path", "directory-path":
		return false // any string has these
	}
	source, most := format(v.text)
	if source == "" {
		// Zod names its own formats beside the pattern that defines them.
		hasPattern := func(schema *value) bool { return schema.fields["pattern"] != nil }
		if all := v.parent.fields["allOf"]; !hasPattern(v.parent) && (all == nil || !slices.ContainsFunc(all.items, hasPattern)) {
			n.unknownFormat = v
		}
		return n.unknownFormat != nil
	}
	n.match, n.length = append(n.match, c.pattern(v, "^("+source+")$")), n.length.and(span{0, most})
	return true
}

func (c *compiler) checkFormat(n *node) {
	if v := n.unknownFormat; v != nil {
		c.refuse(v, "%.40q is not a format that is known: describe it with a pattern", v.text)
	}
}
