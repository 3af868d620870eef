package curfewconfig

// Lab holds the faults and expectations of "curfew lab --config".
type Lab struct{}

func (l *Lab) validate(*validator, Source, *File) {}
