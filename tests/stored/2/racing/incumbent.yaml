a: '8'
b: 'y'
c: 'on'
