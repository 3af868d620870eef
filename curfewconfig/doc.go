// Package curfewconfig reads curfew.yaml, the file that describes services and
// who calls whom.
//
// A Go program takes its own part from the file that "curfew check" judges and
// "curfew lab" runs, so that they cannot disagree:
//
//	shop, err := curfewconfig.LoadService("curfew.yaml", "shop")
//	...
//	handler := curfewhttp.Handler(mux, shop.Admission)
//	stock, err := shop.Policy("stock")
//
// The keys of a service are the fields of [curfew.Admission] and [Service], and
// those of a call are the fields of [curfew.Policy] and [Call], each with a
// small first letter. What loads without an error passes their Validate.
package curfewconfig
